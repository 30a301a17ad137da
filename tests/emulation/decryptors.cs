// With an argument, it prints that encrypted. With none, it prints what its two decryptors give.
using System;
using System.IO;
using System.IO.Compression;
using System.Security.Cryptography;
using System.Text;

class Vault
{
    static readonly byte[] Salt = { 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 11, 12, 13, 14, 15, 16 };
    static string Password = "pass" + Salt.Length;

    static Aes Cipher()
    {
        var keys = new Rfc2898DeriveBytes(Password, Salt, 100);
        var aes = new AesCryptoServiceProvider();
        aes.Key = keys.GetBytes(32);
        aes.IV = keys.GetBytes(16);
        return aes;
    }

    static string Open(string text)
    {
        using (var source = new MemoryStream(Convert.FromBase64String(text)))
        using (var plain = new CryptoStream(source, Cipher().CreateDecryptor(), CryptoStreamMode.Read))
        using (var reader = new StreamReader(new GZipStream(plain, CompressionMode.Decompress)))
            return reader.ReadToEnd();
    }

    static string Shut(string text)
    {
        var packed = new MemoryStream();
        using (var zip = new GZipStream(packed, CompressionMode.Compress)) { var data = Encoding.UTF8.GetBytes(text); zip.Write(data, 0, data.Length); }
        var bytes = packed.ToArray();
        return Convert.ToBase64String(Cipher().CreateEncryptor().TransformFinalBlock(bytes, 0, bytes.Length));
    }

    static string Unmask(byte[] data, uint seed)
    {
        var digest = MD5.Create().ComputeHash(BitConverter.GetBytes(seed));
        for (int i = 0; i < data.Length; i++) { seed = seed * 1103515245 + 12345; data[i] = (byte)((data[i] ^ seed >> 16 ^ digest[i % 16]) % 26 + 'a'); }
        Array.Reverse(data);
        return Encoding.ASCII.GetString(data);
    }

    static void Main(string[] given)
    {
        if (given.Length > 0) { Console.WriteLine(Shut(given[0])); return; }
        Console.WriteLine(Open("@SHUT@"));
        Console.WriteLine(Unmask(new byte[] { 200, 1, 77, 3, 129, 5, 6, 250, 8 }, 4000000000));
        Console.WriteLine(Unmask(new byte[] { 1, 2, 3, 4, 5 }, (uint)given.Length));
    }
}
