id: widget-restarts
title: The widget operator works after a restart
disturbs: [widget]
steps:
  - step: Delete its pod
    delete: pods -n widget-operator -l app=widget-operator
    expect:
      - object: lease/widget-operator -n widget-operator
        becomes: {.spec.leaseTransitions: {changed: true}}
        within: 30m
      - object: pods -n widget-operator -l app=widget-operator
        settles: {Ready: True}
        for: 30s
        within: 30m
  - step: Ask for another replica
    patch: {object: widget/cluster, merge: {spec: {replicas: 2}}}
    expect:
      - object: deployment/widget -n widget-operator
        becomes: {.status.readyReplicas: 2}
        within: 30m
