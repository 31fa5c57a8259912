part: local
