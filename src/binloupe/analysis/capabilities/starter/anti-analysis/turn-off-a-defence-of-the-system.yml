rule:
  meta:
    name: turn off a defence of the system
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Impair Defenses::Disable or Modify Tools [T1562.001]
    mbc:
      - Defense Evasion::Disable or Evade Security Tools [F0004]
    binloupe/term: defense impairment
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: start a program
        - match: run a shell command
        - match: write to the registry
      - or:
        - string: /Disable(AntiSpyware|RealtimeMonitoring)/i
        - string: /^setenforce 0/i
        - string: /spctl --master-disable/i
        - string: /advfirewall set \w+ state off/i
