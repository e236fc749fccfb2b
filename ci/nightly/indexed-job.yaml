# Splits the cases over three labs of one kind. The Secret operator-e2e-labs holds 0.yaml, 1.yaml and 2.yaml.
# The ConfigMap operator-e2e-cases holds your case files.
apiVersion: batch/v1
kind: Job
metadata:
  name: operator-e2e
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 43200
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      containers:
        - name: run
          image: operator-e2e:latest
          command: [sh, -c]
          args:
            - >-
              exec flock --no-fork /state/running operator-e2e run /cases --built-in
              --lab "/labs/$JOB_COMPLETION_INDEX.yaml"
              --artifacts "/artifacts/$HOSTNAME" --deadline 11h --shard "$(expr "$JOB_COMPLETION_INDEX" + 1)/3"
          volumeMounts: &mounts
            - {name: labs, mountPath: /labs, readOnly: true}
            - {name: cases, mountPath: /cases, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: artifacts, mountPath: /artifacts}
        # It gets the file lock when the run ends, however it ends.
        - name: restore
          image: operator-e2e:latest
          command: [sh, -c]
          args:
            - >-
              until [ -e /state/running ]; do sleep 1; done; sleep 1;
              exec flock --no-fork /state/running operator-e2e restore --lab "/labs/$JOB_COMPLETION_INDEX.yaml"
          volumeMounts: *mounts
      volumes:
        - {name: labs, secret: {secretName: operator-e2e-labs}}
        - {name: cases, configMap: {name: operator-e2e-cases}}
        - {name: state, emptyDir: {}}
        - {name: artifacts, persistentVolumeClaim: {claimName: operator-e2e-artifacts}}
