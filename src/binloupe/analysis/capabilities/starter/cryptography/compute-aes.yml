rule:
  meta:
    name: compute AES
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information [T1027]
    mbc:
      - Cryptography::Encrypt Data::AES [C0027.001]
    binloupe/severity: info
  features:
    - or:
      - mnemonic: aesenc
      - mnemonic: aesdec
      - mnemonic: vaesenc
      - mnemonic: vaesdec
      - mnemonic: aese
      - mnemonic: aesd
      - bytes: 63 7C 77 7B F2 6B 6F C5 30 01 67 2B FE D7 AB 76 = the S-box
      - bytes: 52 09 6A D5 30 36 A5 38 BF 40 A3 9E 81 F3 D7 FB = its inverse
