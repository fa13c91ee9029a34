# One machine. A second run in the folder is refused by pm25grid's own lock, which a kill cannot leave behind.
cores: all
nolock: true
rerun-incomplete: true
keep-going: true
scheduler: greedy
# Each rule's recipe covers its code by content, so a script's timestamp need not rerun it.
rerun-triggers: [mtime, params, input]
