// Static methods on plain values, in many of the shapes that C# has.
using System;
using System.Collections.Generic;
using System.Text;

public enum Colour : byte { Red, Green, Blue = 200 }

public static class Methods
{
    static readonly int[] Primes = { 2, 3, 5, 7, 11, 13, -17, 19 };

    public static int Pick(int n) { switch (n) { case 3: return 30; case 4: case 5: n *= 2; goto case 6; case 6: return n + 1; case 8: break; default: return -1; } return 7; }
    public static string Word(char c) { switch (c) { case 'a': return "one"; case 'b': return "two"; case 'c': case 'd': return "more"; } return null; }
    public static uint Mix(uint a, int b) { return (a >> 3) ^ (uint)(b >> 2) ^ a / 7u ^ (uint)(b % 5) ^ (a < (uint)b ? 1u : 0xfffffff0); }
    public static long Widen(uint a, int b, sbyte c) { return a + (long)b * c + (long)((ulong)(uint)b >> 1); }
    public static int Guarded(int a, int b) { try { return checked(a * b + (int)(byte)unchecked(a + b)); } catch (OverflowException) { return -1; } }
    public static bool Ordered(double a, float b) { return !(a >= b) || (a > 2 && b <= 1.5f); }
    public static int Leaves(int[] items, int wanted)
    {
        int seen = 0;
        for (int i = 0; i < items.Length; i++)
        {
            try
            {
                if (items[i] % 3 == 0) continue;
                if (items[i] % 7 == wanted) break;
                if (items[i] % 11 == 1) return seen;
                seen += 100 / (items[i] % 4);
            }
            catch (DivideByZeroException) { seen--; }
            finally { seen += 2; }
        }
        return -seen;
    }
    public static int Step(ref int at, byte[] data) { return data[at++] << 8 | data[at++]; }
    public static void Bump(byte[] data, int at) { data[at] += 200; data[at + 1]++; }
    public static string Either(string a, string b) { return (a ?? b) + (a == b ? "=" : a != null && a.Length > 2 ? "long" : "short"); }
    public static int Prime(int n) { return Primes[n & 7] + new[] { n, n + 1, 9 }[n & 1]; }
    public static int Shade(Colour c) { return c == Colour.Blue ? 1 : (int)(c + 1) * 2; }
    public static int Count(string text)
    {
        var seen = new Dictionary<char, int>();
        foreach (char c in text) { int n; seen[c] = seen.TryGetValue(c, out n) ? n + 1 : 1; }
        int most = 0;
        foreach (var pair in seen) most = Math.Max(most, pair.Value);
        return most;
    }
    public static string Shown(byte b, char c, bool flag) { return new StringBuilder().Append(b).Append(c).Append((int)c).Append(flag).ToString(); }
    public static int Boxed(int n) { object o = n > 3 ? (object)n : "x"; return o is int ? (int)o : ((string)o).Length; }
    public static unsafe long Bits(double d) { return *(long*)&d; }
    public static unsafe int Sum(int[] items) { int sum = 0; fixed (int* p = items) for (int i = 0; i < items.Length; i++) sum += p[i]; return sum; }
    public static int Grid(int a) { var g = new int[3, 4]; g[1, 2] = a; return g[1, 2] + g[0, 0]; }
    public static int Swap(int a, int b) { while (b > 0 && a > 0) { int t = a; a = b; b = t % b; } return a; }
}
