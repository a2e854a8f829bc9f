mode: online
