//! Scripts that can be proved dead from another connection.
//!
//! A command goes on when its link is lost without sshd hearing of it. So each leaves a mark that names its session,
//! for as long as it runs. The mark is a symbolic link, which is made whole, and only if there is none yet.

use crate::text::shell_word;

/// `e2e_stat_of PID` sets the process's state, session and start time.
const PRELUDE: &str = r#"e2e_marks="$HOME/.operator-e2e/commands"; (umask 077; mkdir -p "$e2e_marks") 2>/dev/null
read -r e2e_boot </proc/sys/kernel/random/boot_id
e2e_stat_of() {
  { read -r e2e_line <"/proc/$1/stat"; } 2>/dev/null || return
  set -- ${e2e_line##*) }; e2e_state=$1 e2e_session=$4 e2e_start=${20}
}
"#;

/// `script`, which leaves the mark `token` while it runs, and does not start once [`stop`] has been run.
pub fn wrap(token: &str, script: &str) -> String {
    let script = shell_word(script);
    format!(
        r#"{PRELUDE}e2e_stat_of $$; e2e_stat_of "$e2e_session"
ln -s "$e2e_boot $e2e_session $e2e_start" "$e2e_marks/{token}" 2>/dev/null || [ ! -h "$e2e_marks/{token}" ] || exit 125
(eval {script}); e2e_exit=$?; rm -f "$e2e_marks/{token}"; exit $e2e_exit"#
    )
}

/// A script that succeeds once nothing is left of the scripts whose marks begin with `token`.
pub fn stop(token: &str) -> String {
    format!(
        r#"{PRELUDE}ln -s stopped "$e2e_marks/{token}" 2>/dev/null
find "$e2e_marks" -lname stopped -mtime +1 -exec rm -f {{}} + 2>/dev/null
for mark in "$e2e_marks/{token}"*; do
  set -- $(readlink "$mark"); session=$2
  [ "$1" = "$e2e_boot" ] || continue
  # The number may have gone to another process since.
  if e2e_stat_of "$session" && [ "$e2e_start" != "$3" ]; then continue; fi
  for signal in TERM TERM TERM KILL KILL KILL KILL KILL 0; do
    left=
    for process in /proc/[0-9]*; do
      e2e_stat_of "${{process#/proc/}}" && [ "$e2e_session" = "$session" ] && [ "$e2e_state" != Z ] && left="$left ${{process#/proc/}}"
    done
    [ -n "$left" ] || break
    [ $signal != 0 ] || {{ echo "these of its processes do not end:$left"; exit 1; }}
    kill -s $signal $left 2>/dev/null || sudo -n kill -s $signal $left 2>/dev/null
    sleep 0.5
  done
  ln -sfn stopped "$mark"
done
exit 0"#
    )
}
