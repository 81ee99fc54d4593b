"""The race's ratios as bars."""

from html import escape

LABELS_PX, BARS_PX, ROW_PX = 260, 400, 28


def chart(ratios: dict[str, float]) -> str:
    scale, height = BARS_PX / max(2, *ratios.values()), ROW_PX * (len(ratios) + 1) + 10
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for mark, name in ((1, "faster peer"), (2, "2x")):
        x = round(LABELS_PX + mark * scale)
        parts.append(f'<path d="M{x} 24V{height - 6}" stroke="#bbb" stroke-dasharray="3"/>')
        parts.append(f'<text x="{x}" y="18" text-anchor="middle" fill="#555">{name}</text>')
    for row, (about, ratio) in enumerate(ratios.items(), 1):
        y, width = row * ROW_PX, round(ratio * scale)
        parts.append(f'<text x="{LABELS_PX - 10}" y="{y + 17}" text-anchor="end">{escape(about)}</text>')
        parts.append(f'<rect x="{LABELS_PX}" y="{y + 3}" width="{width}" height="20" rx="3" fill="#9810fa"/>')
        parts.append(f'<text x="{LABELS_PX + width + 6}" y="{y + 17}">{ratio:.2f}x</text>')
    size = f'width="{LABELS_PX + BARS_PX + 60}" height="{height}" font-family="sans-serif" font-size="13"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(parts)}</svg>\n'
