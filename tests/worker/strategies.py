import json

from hypothesis import strategies as st

# Through JSON, so that two surrogates drawn side by side become the one character that they spell.
_texts = st.text(st.characters() | st.sampled_from('\0"\\😀\ud83d\ude00')).map(lambda s: json.loads(json.dumps(s)))
# JavaScript writes a whole float below 1e21 as the shortest integer that rounds to it.
_floats = st.floats(allow_nan=False, allow_infinity=False).filter(lambda n: not 2**53 <= abs(n) < 1e21)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | _floats | _texts,
    lambda inner: st.lists(inner) | st.dictionaries(_texts, inner),
    max_leaves=25,
)
