// Settings with an encrypted address, as a configuration stealer keeps them. It only prints.
using System;
using System.IO;
using System.Runtime.InteropServices;
using System.Text;

static class Settings
{
    public static int Port = 6606;
    public static byte[] Salt = { 191, 235, 30, 86, 251, 205, 151, 59, 178, 25, 2, 36, 48, 165, 120, 67 };

    public static string Reveal(string text, int key)
    {
        var plain = new StringBuilder();
        foreach (char c in text) plain.Append((char)(c ^ key));
        return plain.ToString();
    }
}

class Program
{
    [DllImport("kernel32.dll", EntryPoint = "IsDebuggerPresent")] static extern bool a();

    static void Main()
    {
        if (a()) return;
        try { Console.WriteLine(Settings.Reveal("ossw=((b\u007ffjwkb)hu`", 7) + ":" + Settings.Port); }
        catch (IOException e) { Console.WriteLine(e.Message + Settings.Salt[3]); }
    }
}
