"""The operations of serving, each with its inputs, shapes, reference, bytes and FLOPs."""
