id: delete-samples-config
title: openshift-samples reports Progressing, keeps its conditions and recovers when its Config is deleted
description: >-
  The Config returns with defaults, so the undo puts back the lab's mirror, skip lists and managementState.
  Meanwhile the operator deletes the samples, and then takes over those that the site had skipped or removed.
importance: high
bugs: ["https://bugzilla.redhat.com/show_bug.cgi?id=1749152"]
tags: [founding, openshift-samples]
requires:
  exists: configs.samples/cluster
disturbs: [openshift-samples]
# All of them: a site can also add tags to a managed stream, or change one under Unmanaged.
preserve:
  - imagestreams.image.openshift.io -n openshift
  - templates.template.openshift.io -n openshift
throughout:
  - object: co/openshift-samples
    stays: {Available: present, Progressing: present, Degraded: present}
steps:
  - step: Delete the samples Config
    delete: configs.samples/cluster
    expect:
      # The operator with the bug is Progressing too, later, for the reinstall.
      - object: co/openshift-samples
        becomes: {Progressing: {status: True, reason: DeletionInProgress}}
        within: 2m
      # On a disconnected lab the operator first tries its registry for five minutes.
      - object: configs.samples/cluster
        becomes: recreated
        within: 10m
  - step: Wait for the operator to recover
    expect:
      - object: co/openshift-samples
        settles: healthy
        for: 30s
        within: 10m
