"""tract as an ONNX engine: `opconform run --backend onnx:examples/tract_engine.py`."""

import tempfile

import tract


def run(model, inputs):
    with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
        file.write(model.SerializeToString())
        runnable = tract.onnx().load(file.name).into_model().into_runnable()
    return [each.to_numpy() for each in runnable.run(list(inputs.values()))]
