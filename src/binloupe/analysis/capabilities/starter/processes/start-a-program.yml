rule:
  meta:
    name: start a program
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Native API [T1106]
    mbc:
      - Process::Create Process [C0017]
    binloupe/term: process creation
    binloupe/severity: info
  features:
    - or:
      - api: CreateProcess
      - api: CreateProcessAsUser
      - api: CreateProcessWithTokenW
      - api: CreateProcessWithLogonW
      - api: ShellExecute
      - api: ShellExecuteEx
      - api: WinExec
      - api: execl
      - api: execle
      - api: execlp
      - api: execv
      - api: execve
      - api: execvp
      - api: execvpe
      - api: posix_spawn
      - api: posix_spawnp
      - api: System.Diagnostics.Process::Start
      - api: os/exec.(*Cmd).Start
