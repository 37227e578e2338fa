"""All that runs during the user's training: the recorder, the run's history and the guard."""
