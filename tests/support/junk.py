"""Values that no reader of a file expects."""

from hypothesis import strategies as st

JUNK = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 2, 2**62, 10**400, 0.5, 1e999, float("nan"), "", "nan", "0x", "int8", "sliced", "refusal"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["re", "im", "min", "any", "offset", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)
