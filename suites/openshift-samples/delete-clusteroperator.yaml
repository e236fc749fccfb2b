id: delete-samples-clusteroperator
title: A re-created openshift-samples has all three conditions within seconds
description: >-
  The version operator brings the object back within minutes, or before 4.12 the operator's own ten-minute resync.
  The seconds count from then.
importance: high
bugs: ["https://bugzilla.redhat.com/show_bug.cgi?id=1749152"]
tags: [founding, openshift-samples]
requires:
  exists: co/openshift-samples
disturbs: [openshift-samples]
recover-within: 30m
steps:
  - step: Delete the ClusterOperator
    delete: co/openshift-samples
    expect:
      - object: co/openshift-samples
        becomes: recreated
        within: 15m
  - step: Read its conditions
    expect:
      - object: co/openshift-samples
        settles: {Available: present, Progressing: present, Degraded: present}
        for: 10s
        within: 30s
  - step: Wait for it to be well
    expect:
      - object: co/openshift-samples
        settles: {Available: True, Degraded: False}
        for: 1s
        within: 12m
