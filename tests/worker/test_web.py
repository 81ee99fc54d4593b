"""URL, URLSearchParams, TextEncoder, TextDecoder and structuredClone."""

import json

import pytest

BASE = "http://u:p@h.example:8/a/b?q#f"

URLS = [
    (" HTTPS://A.Example:443/x/../y/%2e/z\n ", None, "https://a.example/y/z"),
    ("http:\\\\a\\b c?d e'#f`g", None, "http://a/b%20c?d%20e%27#f%60g"),
    ("http://a@b:c:d@e:0080", None, "http://a%40b:c%3Ad@e/"),
    ("http://0x7f.1/é", None, "http://127.0.0.1/%C3%A9"),
    ("http://[1:0:0:2:0:0:0:3]:81", None, "http://[1:0:0:2::3]:81/"),
    ("http://[::FFFF:1.2.3.4]", None, "http://[::ffff:102:304]/"),
    ("https://MÜNCHEN.example", None, "https://xn--mnchen-3ya.example/"),
    ("s3://Bucket/a/../b\\c?'", None, "s3://Bucket/b\\c?'"),
    ("mailto:a b@c.example", None, "mailto:a b@c.example"),
    ("x:/a/..//b", None, "x:/.//b"),
    ("file://localhost/C|/../a", None, "file:///C:/a"),
    ("", BASE, "http://u:p@h.example:8/a/b?q"),
    ("?r", BASE, "http://u:p@h.example:8/a/b?r"),
    ("../../c", BASE, "http://u:p@h.example:8/c"),
    ("http:c", BASE, "http://u:p@h.example:8/a/c"),
    ("//other", BASE, "http://other/"),
    ("/b", "file:///C:/a", "file:///C:/b"),
    ("/relative", None, None),
    ("a", "mailto:b", None),
    ("http://", None, None),
    ("http://a b", None, None),
    ("http://a:65536", None, None),
    ("http://1.2.3.256", None, None),
    ("http://[1::2::3]", None, None),
]


@pytest.mark.parametrize(("text", "base", "href"), URLS)
def test_url_is_parsed(run, text, base, href):
    arguments = json.dumps([text, base] if base else [text])
    assert run(f"return [URL.parse(...{arguments}), URL.canParse(...{arguments})]").value == [href, bool(href)]


SETTERS = {
    "protocol = 'wss:'": "wss://u:p@h.example:8/a/b?q#f",
    "protocol = 's3'": BASE,
    "username = 'a@b'": "http://a%40b:p@h.example:8/a/b?q#f",
    "password = ''": "http://u@h.example:8/a/b?q#f",
    "host = 'B:80/c'": "http://u:p@b/a/b?q#f",
    "hostname = 'a b'": BASE,
    "port = 9": "http://u:p@h.example:9/a/b?q#f",
    "port = 'none'": BASE,
    "pathname = 'c d?'": "http://u:p@h.example:8/c%20d%3F?q#f",
    "search = ''": "http://u:p@h.example:8/a/b#f",
    "hash = '#g h'": "http://u:p@h.example:8/a/b?q#g%20h",
    "searchParams.append('a b', '&')": "http://u:p@h.example:8/a/b?q=&a+b=%26#f",
    "searchParams.delete('q')": "http://u:p@h.example:8/a/b#f",
}


@pytest.mark.parametrize(("change", "href"), SETTERS.items())
def test_url_is_changed(run, change, href):
    assert run(f"const url = new URL('{BASE}'); url.{change}; return url.href").value == href


VALUES = {
    f"const u = new URL('{BASE}'); return [u.origin, u.host, u.search]": ["http://h.example:8", "h.example:8", "?q"],
    "const u = new URL('x:?a'), p = u.searchParams; u.search = 'b=1'; return [...p]": [["b", "1"]],
    "return [...new URLSearchParams('?a=1+2&&b&c=%zz%ff=')]": [["a", "1 2"], ["b", ""], ["c", "%zz\ufffd="]],
    "return `${new URLSearchParams({ a: [1, 2], é: '~*' })}`": "a=1%2C2&%C3%A9=%7E*",
    "const p = new URLSearchParams('b=1&a=2&b=3&a=1'); p.set('b', 4); p.sort(); return `${p}`": "a=2&a=1&b=4",
    "const p = new URLSearchParams('a=1&a=2'); p.delete('a', 1); return [p.getAll('a'), p.get('b')]": [["2"], None],
    "return new TextEncoder().encode('aé😀\\ud800')": list("aé😀\ufffd".encode()),
    "return new TextEncoder().encodeInto('a😀é', new Uint8Array(6))": {"read": 3, "written": 5},
    "return new TextDecoder().decode(new Uint8Array([239, 187, 191, 97, 237, 160, 98, 226]))": "a\ufffd\ufffdb\ufffd",
    "return new TextDecoder('utf8', { ignoreBOM: true }).decode(new Uint8Array([239, 187, 191]))": "\ufeff",
    "return new TextDecoder('utf-16le').decode(new Uint16Array([0xfeff, 0xd83d, 0xde00]).buffer)": "😀",
    "return new TextDecoder('latin1').decode(new Uint8Array([128, 233]))": "€é",
    "const d = new TextDecoder(); return [226, 130, 172].map((b) => d.decode(Uint8Array.of(b), { stream: true }))": [
        "",
        "",
        "€",
    ],
    "const s = 'aé中😀b'.repeat(2e4); return new TextDecoder().decode(new TextEncoder().encode(s)) === s": True,
    "const a = { list: [] }; a.list.push(a); const b = structuredClone(a); return b !== a && b.list[0] === b": True,
    "const k = {}, [m, s] = structuredClone([new Map([[k, 1]]), new Set([k])]); return [m.has(k), m.get(...s)]": [
        False,
        1,
    ],
    "return structuredClone([new Date(0), /a/g, 1n, new Int8Array([-1])])": [
        "1970-01-01T00:00:00.000Z",
        "/a/g",
        1,
        [-1],
    ],
    "const e = structuredClone(new TypeError('a', { cause: 1 })); return [`${e}`, e.cause]": ["TypeError: a", 1],
    "const a = Uint8Array.of(1, 2), b = structuredClone(a.subarray(1)); a[1] = 3; return b": [2],
    """return Object.keys(structuredClone(JSON.parse('{"__proto__": {}}')))""": ["__proto__"],
    "return [typeof Buffer, typeof process, typeof XMLHttpRequest]": ["undefined"] * 3,
}


@pytest.mark.parametrize(("script", "value"), VALUES.items(), ids=range(len(VALUES)))
def test_value(run, script, value):
    assert run(script).value == value


ERRORS = {
    "new URL('/a')": 'TypeError: Invalid URL: "/a"',
    "new URL('http://ωμέγα.example')": "xn-- form",
    "new URLSearchParams([['a']])": "[name, value] pair",
    "new TextDecoder('shift_jis')": "Supported: utf-8, utf-16le, latin1",
    "new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.of(226))": "not valid utf-8",
    "new TextDecoder().decode([97])": "typed array",
    "structuredClone({ f() {} })": "DataCloneError: A function",
    "structuredClone([Promise.resolve()])": "DataCloneError",
    "structuredClone(new URL('x:'))": "DataCloneError",
}


@pytest.mark.parametrize(("script", "message"), ERRORS.items())
def test_error(run, script, message):
    failed = run(f"\n{script}").failed
    assert message in failed.message
    assert failed.line == 2


def test_url_and_params_leave_as_text(run):
    outcome = run("""
        const url = new URL("https://a.example/?b=1"), both = { url, query: url.searchParams };
        console.log(both);
        await callTool("echo", both);
        return both;
    """)
    expected = {"url": "https://a.example/?b=1", "query": "b=1"}
    assert outcome.value == json.loads(outcome.calls[0][1]) == json.loads(outcome.logs[0]) == expected
