"""From a failure to a finding: the smallest case, the cause, where it fails and a repro."""
