"""The TensorRT back end. It only loads engines; `export.engine` builds them."""
