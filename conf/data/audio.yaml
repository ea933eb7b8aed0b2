name: audio
