"""OpenTelemetry traces, made from the rows of ended turns. So no crash loses a span, and no step waits for one."""
