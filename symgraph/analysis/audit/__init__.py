"""Archives, judged on the machines that they claim to run on."""
