rule:
  meta:
    name: download a file and run a program
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Command and Control::Ingress Tool Transfer [T1105]
    mbc:
      - Execution::Install Additional Program [B0023]
    binloupe/term: downloader
    binloupe/severity: medium
  features:
    - or:
      - and:
        - match: download to a file
        - match: start a program
      - and:
        - match: run a shell command
        - string: /\b(curl|wget)\s[^|]{1,300}\|\s*(ba|z)?sh\b/i
