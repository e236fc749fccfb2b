id: ingress-quiet-on-reboot
title: The ingress operator does not report Progressing when a router's node is drained and rebooted
description: OCPBUGS-62627. It gave the reason Reconciling.
bugs: [https://github.com/openshift/cluster-ingress-operator/pull/1299]
tags: [ingress, reboot]
requires:
  version: ">=4.22"
  topology: HighlyAvailable
  # On a compact cluster the routers run on the control plane.
  exists:
    - co/ingress
    - nodes -l node-role.kubernetes.io/worker,!node-role.kubernetes.io/master
disturbs: [ingress]
throughout:
  - object: co/ingress
    stays: {Progressing: False}
steps:
  - step: Drain a router's node
    pick:
      router: pods -n openshift-ingress -l ingresscontroller.operator.openshift.io/deployment-ingresscontroller=default
    save:
      node:
        object: pod/${router} -n openshift-ingress
        field: .spec.nodeName
    drain: node/${node}
  - step: Reboot it
    reboot: node/${node}
  - step: Uncordon it
    restore: all
    expect:
      - object: co/ingress
        settles: healthy
        for: 3m
        within: 10m
