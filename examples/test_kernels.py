"""A backend as part of a project's own test suite."""

import opconform

test_numpy = opconform.suite("numpy_kernel.py", dtypes=["float32", "int64"])
test_c = opconform.suite("c_kernel.py")
