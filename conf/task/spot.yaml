part: spot
