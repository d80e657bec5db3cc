"""Islands, each of which keeps a diverse archive of policies for one agent type."""
