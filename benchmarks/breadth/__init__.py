"""Every report and command, small and large, first call and warm, beside its peer."""
