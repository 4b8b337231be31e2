"""Keras models, their conversions to LiteRT, and ways to break those."""

import contextlib
import io
from functools import cache

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from keras import layers


def _conv(x, filters, stride=1, activation="relu"):
    x = layers.Conv2D(filters, 3, stride, "same", use_bias=False)(x)
    return layers.Activation(activation)(layers.BatchNormalization(moving_variance_initializer="ones")(x))


@cache
def segmenter():
    keras.utils.set_random_seed(0)
    image = keras.Input((24, 24, 3), batch_size=1)
    skip = _conv(image, 6)
    x = _conv(layers.MaxPooling2D(3, 2, "same")(skip), 8, activation="relu6")
    x = _conv(layers.AveragePooling2D(2)(x), 8)
    x = layers.Concatenate()([layers.UpSampling2D(4, interpolation="bilinear")(x), skip])
    return keras.Model(image, layers.Conv2D(2, 1)(x))


@cache
def enhancer():
    keras.utils.set_random_seed(0)
    image, mask = keras.Input((12, 12, 3), name="z_image"), keras.Input((12, 12, 3), name="a_mask")
    x = layers.Lambda(lambda x: tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"))(image * 2 - mask)
    x = layers.LeakyReLU(0.1)(layers.Conv2D(8, 3)(x))
    grown = layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2))(layers.DepthwiseConv2D(3, padding="same")(x))
    resized = layers.Resizing(17, 17, "nearest")(grown)
    return keras.Model([image, mask], [resized, layers.Dense(4, "softmax")(layers.GlobalAveragePooling2D()(x))])


def _converter(factory, precision):
    """Only float32 takes the usual way, through a SavedModel, since saving one takes most of the time."""
    if precision == "float32":
        return tf.lite.TFLiteConverter.from_keras_model(factory())
    return tf.lite.TFLiteConverter.from_concrete_functions([_traced(factory)])


@cache
def _traced(factory):
    specs = [tf.TensorSpec(each.shape, name=each.name) for each in factory().inputs]
    call = tf.function(lambda *inputs: factory()(list(inputs) if len(inputs) > 1 else inputs[0]), autograph=False)
    return call.get_concrete_function(*specs)


@cache
def converted(factory, precision="float32"):
    model, random = factory(), np.random.default_rng(2)
    with contextlib.redirect_stdout(io.StringIO()):
        converter = _converter(factory, precision)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * (precision != "float32")
        converter.target_spec.supported_types = [tf.float16] * (precision == "float16")
        if precision == "int8":
            converter.inference_input_type = converter.inference_output_type = tf.int8
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.representative_dataset = lambda: (
                [random.standard_normal((1, *each.shape[1:])).astype("f") for each in model.inputs] for _ in range(10)
            )
        return converter.convert()


def with_options(content, operator, number, **options):
    """The changed file, and the name of the changed node."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    graph, code = model.subgraphs[0], getattr(schema.BuiltinOperator, operator)
    node = [each for each in graph.operators if model.operatorCodes[each.opcodeIndex].builtinCode == code][number]
    vars(node.builtinOptions).update(options)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model)), graph.tensors[node.outputs[0]].name.decode()


BREAKS = [
    (segmenter, "float32", "RESIZE_BILINEAR", 0, {"halfPixelCenters": False}, "half_pixel_centers=0"),
    (segmenter, "int8", "RESIZE_BILINEAR", 0, {"halfPixelCenters": False, "alignCorners": True}, "align_corners=1"),
    (segmenter, "int8", "MAX_POOL_2D", 0, {"filterWidth": 2, "filterHeight": 2}, r"ksize=\[2, 2\]"),
    (segmenter, "float32", "MAX_POOL_2D", 0, {"padding": 1}, "padding=VALID"),
    (segmenter, "float32", "CONV_2D", 2, {"fusedActivationFunction": 0}, "Relu after it"),
    (enhancer, "float32", "MIRROR_PAD", 0, {"mode": 1}, "mode=SYMMETRIC"),
    (enhancer, "int8", "RESIZE_NEAREST_NEIGHBOR", 0, {"halfPixelCenters": False}, "half_pixel_centers=0"),
    (enhancer, "float32", "LEAKY_RELU", 0, {"alpha": 0.2}, "alpha=0.2"),
    (enhancer, "float16", "LEAKY_RELU", 0, {"alpha": 0.2}, "alpha=0.2"),
]
