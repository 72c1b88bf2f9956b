"""What people do with the evidence: read it, follow it, check it, run it again, hand it over and sign it off."""
