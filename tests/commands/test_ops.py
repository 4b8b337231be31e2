"""`opconform ops`."""


def test_ops_are_listed_by_family_and_dialect(project):
    listing = project("ops")
    assert listing.index("Pooling: ONNX") < listing.index("onnx_max_pool(") < listing.index("Pooling: TensorFlow")
