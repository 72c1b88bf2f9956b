"""Read robot logs of every format into recordings.

A bag goes through `readers`, `decoding`, `topics` and `bags`. A table of telemetry goes through `columns` and `table`.
Both end as a `recording.Recording`, from which `analysis` gets the incidents and the motion that identification fits.
"""
