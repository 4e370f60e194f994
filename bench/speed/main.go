package main
import ("os";"strconv";"bufio";"encoding/binary";"plimsoll.dev/plimsoll/internal/fixture/large";"plimsoll.dev/plimsoll/internal/source/snapshot";"plimsoll.dev/plimsoll/internal/engine/usage")
func main(){ n,_:=strconv.Atoi(os.Args[1]); c:=large.New(large.Size{Nodes:n,Pods:30*n,Daemons:3}).Place()
if os.Args[2]=="-" { w:=bufio.NewWriter(os.Stdout); c.History(14).Scan(0,288,func(b usage.Block){for _,r:=range b.Rows{binary.Write(w,binary.LittleEndian,r.Use[0]);binary.Write(w,binary.LittleEndian,r.Use[1])}}); w.Flush(); return}
os.Remove(os.Args[2]); w,err:=snapshot.Append(os.Args[2]); if err!=nil{panic(err)}
if err:=w.WriteHistory(c.History(14));err!=nil{panic(err)}; if err:=w.WriteObjects(&c.Objects);err!=nil{panic(err)}; w.Close()}
