"""OpenPrompt's experiment configs: tasks, methods, runs, sweeps and analyses."""
