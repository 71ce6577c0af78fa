"""Measuring the service: counters, accepted accuracy, alarms."""
