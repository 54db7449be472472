"""What a space needs from the machine in order to build: its toolchains and its package registries."""
