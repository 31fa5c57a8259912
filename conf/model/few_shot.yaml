part: few_shot
inference: ${oc.select:inference,null}  # the fit writes its own
settings: {}  # for ablations, as in +model.settings.motifs=0
turns: ${oc.select:turns,false}
