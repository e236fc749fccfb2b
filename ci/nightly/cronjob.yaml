# The Secret operator-e2e-labs holds lab.yaml, and the key and known_hosts files that it names.
# The ConfigMap operator-e2e-cases holds your case files.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: operator-e2e
spec:
  schedule: 0 1 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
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
                  exec flock --no-fork /state/running operator-e2e run /cases --built-in --lab /labs/lab.yaml
                  --artifacts "/artifacts/$HOSTNAME" --deadline 11h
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
                  exec flock --no-fork /state/running operator-e2e restore --lab /labs/lab.yaml
              volumeMounts: *mounts
          volumes:
            - {name: labs, secret: {secretName: operator-e2e-labs}}
            - {name: cases, configMap: {name: operator-e2e-cases}}
            - {name: state, emptyDir: {}}
            - {name: artifacts, persistentVolumeClaim: {claimName: operator-e2e-artifacts}}
