rule:
  meta:
    name: hand a Unix shell to a network peer
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Command and Scripting Interpreter::Unix Shell [T1059.004]
    mbc:
      - Impact::Remote Access [B0022]
    binloupe/term: reverse shell, bind shell
    binloupe/severity: high
  features:
    - and:
      - api: socket
      - or:
        - api: connect
        - api: accept
      - or:
        - api: dup2
        - api: dup3
      - or:
        - api: execl
        - api: execle
        - api: execlp
        - api: execv
        - api: execve
        - api: execvp
      - string: /^\/bin\/(ba|z|da)?sh$/
      - count(basic blocks): 40 or fewer
        description: servers that start commands do all this too, among much else
