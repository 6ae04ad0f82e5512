"""What the adapters of OpenVINO and ONNX Runtime share, since the two have much the same faults."""
