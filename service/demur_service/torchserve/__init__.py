"""Running a bundle inside TorchServe, as one more replica of a Demur service."""
