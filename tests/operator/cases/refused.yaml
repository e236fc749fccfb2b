id: widget-refused
title: The webhook blocks this case
disturbs: [widget]
steps:
  - patch: {object: widget/cluster, merge: {spec: {replicas: 6}}}
    expect: [{object: widget/cluster, is: present}]
