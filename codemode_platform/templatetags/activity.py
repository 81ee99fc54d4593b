from django import template

from codemode_platform.console.activity import highlighting
from codemode_platform.console.revealing import revealed

register = template.Library()
register.filter(highlighting.script_html)
register.filter(highlighting.payload_html)
register.filter(revealed)


@register.filter
def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "\N{EN DASH}"
    if milliseconds < 0.1:
        return "<0.1 ms" if milliseconds else "0 ms"
    if milliseconds < 999.5:
        return f"{milliseconds:.{1 if milliseconds < 10 else 0}f} ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.0f} min"
