"""Turn what a camera sees into the images that a policy gets, by way of the camera's faults.

`slot_by_slot` serves the engines whose images are on the host, and `in_batches` serves an engine with a device. Both
pass a frame through the faults on its colours, and then through a `history` for the faults that delay or freeze it.
"""
