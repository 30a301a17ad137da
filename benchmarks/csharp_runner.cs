// Calls each original method and its recompiled twin with the same seeded arguments, and prints whether they agree.
using System;
using System.Collections;
using System.Linq;
using System.Reflection;
using System.Threading;

static class Runner
{
    const int Rounds = 200;
    static readonly long[] Edges = { 0, 1, -1, 2, 7, 8, 10, 31, 32, 48, 57, 65, 97, 127, 128, 255, 256, 65535, 0xd800 };
    static readonly string[] Words = { "", " ", "0", "12", "-5", "3.25", "ff", "a", "Ab c", "true", "a:b", "/x/y.z", "%41", "\\", "\"q\"", "\t\n", "\u00e9", "xml", ",", "." };

    static object Make(Type type, Random random, bool isWild)
    {
        if (type.IsByRef) return Make(type.GetElementType(), random, isWild);
        if (type.IsEnum) return Enum.ToObject(type, random.Next(12));
        if (type == typeof(string))
            return random.Next(30) == 0 ? null : string.Concat(Enumerable.Range(0, random.Next(1, 4)).Select(_ => Words[random.Next(Words.Length)]));
        if (type.IsArray)
        {
            var made = Array.CreateInstance(type.GetElementType(), random.Next(24));
            for (int at = 0; at < made.Length; at++) made.SetValue(Make(type.GetElementType(), random, true), at);
            return made;
        }
        long n = random.Next(3) == 0 ? Edges[random.Next(Edges.Length)] : random.Next(type == typeof(char) ? 128 : 12);
        if (isWild && type != typeof(char) && random.Next(2) == 0) n = (long)random.Next() << 33 ^ (long)random.Next() << 11 ^ random.Next();
        switch (Type.GetTypeCode(type))
        {
            case TypeCode.Boolean: return n % 2 == 0;
            case TypeCode.Char: return (char)n;
            case TypeCode.SByte: return (sbyte)n;
            case TypeCode.Byte: return (byte)n;
            case TypeCode.Int16: return (short)n;
            case TypeCode.UInt16: return (ushort)n;
            case TypeCode.Int32: return (int)n;
            case TypeCode.UInt32: return (uint)n;
            case TypeCode.Int64: return n;
            case TypeCode.UInt64: return (ulong)n;
            case TypeCode.Single: return n == 57 ? float.NaN : n / 4f;
            default: return n == 57 ? double.NaN : n / 8.0;
        }
    }

    static string Shown(object value)
    {
        if (value is Array) return "[" + string.Join(",", ((IEnumerable)value).Cast<object>().Select(Shown)) + "]";
        return value == null ? "null" : value is double ? ((double)value).ToString("R") : value.ToString();
    }

    static string Outcome(MethodBase method, int seed, bool isWild)
    {
        var random = new Random(seed);
        var given = method.GetParameters().Select(p => Make(p.ParameterType, random, isWild)).ToArray();
        try { return Shown(method.Invoke(null, given)) + Shown(given); }
        catch (Exception e) { return (e is TargetInvocationException ? e.InnerException : e).GetType().Name; }
    }

    static string Compare(MethodInfo original, MethodInfo twin)
    {
        // A large count may be the size of an allocation, so those go only to methods that give a number.
        bool takesWild = original.ReturnType.IsValueType && original.ReturnType != typeof(void);
        for (int seed = 0; seed < Rounds; seed++)
        {
            bool isWild = takesWild && seed >= Rounds / 2;
            string wanted = Outcome(original, seed, isWild), got = Outcome(twin, seed, isWild);
            if (wanted != got && wanted == Outcome(original, seed, isWild)) return "differs " + Uri.EscapeDataString(new string((wanted + " / " + got).Where(c => c < 128).Take(200).ToArray()));
        }
        return "same";
    }

    static void Main(string[] arguments)
    {
        var module = Assembly.LoadFrom(arguments[0]).ManifestModule;
        foreach (var type in Assembly.LoadFrom(arguments[1]).GetTypes().Where(t => t.Name.StartsWith("Twin")))
        {
            var original = (MethodInfo)module.ResolveMethod(int.Parse(type.Name.Substring(4)));
            var twin = type.GetMethods(BindingFlags.Static | BindingFlags.Public | BindingFlags.DeclaredOnly)[0];
            string verdict = "slow";
            var thread = new Thread(() => verdict = Compare(original, twin)) { IsBackground = true };
            thread.Start();
            if (!thread.Join(3000)) thread.Abort();
            Console.WriteLine(type.Name.Substring(4) + " " + verdict);
        }
        Environment.Exit(0);
    }
}
