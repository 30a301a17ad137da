rule:
  meta:
    name: encrypt or decrypt through a library
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information [T1027]
    mbc:
      - Cryptography::Encrypt Data [C0027]
    binloupe/severity: info
  features:
    - or:
      - api: CryptEncrypt
      - api: CryptDecrypt
      - api: BCryptEncrypt
      - api: BCryptDecrypt
      - api: EVP_EncryptUpdate
      - api: EVP_DecryptUpdate
      - api: EVP_CipherUpdate
      - api: gcry_cipher_encrypt
      - api: CCCrypt
      - api: CCCryptorUpdate
      - api: System.Security.Cryptography.SymmetricAlgorithm::CreateEncryptor
      - api: System.Security.Cryptography.SymmetricAlgorithm::CreateDecryptor
