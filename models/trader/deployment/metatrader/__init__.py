"""A run as an ONNX graph, and the Expert Advisor that trades it in MetaTrader 5."""
