mode: none
