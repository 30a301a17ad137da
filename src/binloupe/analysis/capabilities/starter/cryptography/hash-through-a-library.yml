rule:
  meta:
    name: hash through a library
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Cryptography::Cryptographic Hash [C0029]
    binloupe/severity: info
  features:
    - or:
      - api: CryptHashData
      - api: BCryptHashData
      - api: EVP_DigestUpdate
      - api: EVP_Digest
      - api: gcry_md_write
      - api: CC_MD5
      - api: CC_SHA1
      - api: CC_SHA256
      - api: CC_SHA256_Update
      - api: System.Security.Cryptography.HashAlgorithm::ComputeHash
