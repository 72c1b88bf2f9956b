"""From a recording to incidents, each with the evidence that it fired on."""
