part: latents
