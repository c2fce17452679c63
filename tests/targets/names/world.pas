program World;
{$mode objfpc}

type
  TBody = class
    Energy: Double;
    procedure UpdateEnergy(Steps: LongInt);
  end;

procedure TBody.UpdateEnergy(Steps: LongInt);
var
  Step: LongInt;
begin
  for Step := 1 to Steps do
    Energy := Energy / 1.000001 + Step;
end;

begin
  TBody.Create.UpdateEnergy(30000000);
end.
